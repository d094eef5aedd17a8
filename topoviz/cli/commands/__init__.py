"""The commands. Each imports NumPy and torch only when it runs, so that --help is instant."""
