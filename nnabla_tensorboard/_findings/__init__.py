"""Pure rules: measurements in, Findings out."""
