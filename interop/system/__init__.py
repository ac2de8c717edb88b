"""Files, streams, caches and imports: what the machine and the installed packages give us.

Set-up imports this package before anything is installed.
"""
