"""Pure rules: measurements in, Findings out. docs/diagnosis.md gives each rule in words."""
