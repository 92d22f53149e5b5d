"""Plumbing that every layer uses: warnings given once, safe paths, forks and exit."""
