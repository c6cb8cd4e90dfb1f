"""The language server. It has no checker of its own: it shows the command line's reports in an editor.

`features` answers the protocol, and `server` decides when to check a file. `checks` does that in other processes.
`findings` and `shapes` present the reports, `text` places them, and `cursor` and `completion` read a half-typed spec.
"""
