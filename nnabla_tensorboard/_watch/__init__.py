"""`watch`: puts the watchers, the findings, the set-up and system use together."""
