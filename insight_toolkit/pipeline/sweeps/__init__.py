"""Many runs from one file: games x seeds x settings, in local processes or on a Ray cluster."""
