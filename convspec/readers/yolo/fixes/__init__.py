"""From a row's failure to a finding with checked fixes.

`explain` words the failure and picks the kinds of fix to try, `candidates` and `slips` make them, and `checker` tries
each on a copy of the rows and turns it into edits.
"""
