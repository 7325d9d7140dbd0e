"""Find what a data policy asks about in a text: secrets, addresses, licences, origin and benchmarks.

Nothing here knows of sources or stores. A build acts on the findings in `sources/screening.py`, and
`sharing/audit.py` reports them.
"""
