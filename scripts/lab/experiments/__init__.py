"""Each module here is one experiment: `CASES` maps the name of each case to a lab.trial.Case."""
