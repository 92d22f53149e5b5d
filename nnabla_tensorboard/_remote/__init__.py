"""Log directories in object stores. A run is written to a local spool, and a thread mirrors the spool in the store."""
