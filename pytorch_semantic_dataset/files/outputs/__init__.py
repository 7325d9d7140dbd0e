"""The one safe way to write a command's output, in a folder or at a URL.

People keep their own files in an output, so every command follows one rule: a file is removed or
replaced only if an earlier run recorded it as its own, and its digest is still the recorded one.
No link inside the output is written through. Each kind of output has one *record*, such as a store's
manifest, which lists the digests of the other files. `ownership.py` applies the rule.

A write has five steps:

1. Check (`output.py`). Making an `Output` refuses a folder that holds something else, and
   `Output.reserve` refuses names that are taken. Both come before the long work.
2. Begin a transaction (`commit.py`). `Output.transaction` takes a lock in the output's hidden
   work folder, and clears what a killed run left there.
3. Stage (`staging.py`). The command writes its files into a `StagingArea` in that work folder, so
   the visible output does not change yet.
4. Commit (`commit.py`). `Output.commit` writes a *journal* that lists the old files and the new,
   moves the new ones into place, replaces the record, and then removes the outdated files. After a
   crash, the journal lets the next run recognise both sets as its own.
5. Undo (`commit.py`). If anything fails before the record is replaced, the moves are reversed.

    output = Output(location, kind, recorded)
    output.reserve(["result.txt", "record.json"])
    with output.transaction() as staging:
        staging.add_text("result.txt", "42")
        staging.add_text("record.json", json.dumps(staging.files))
        output.commit(staging, "record.json")

`storage.py` gives folders and URLs the same file operations. In a repo of the Hub, `hub_commit.py`
takes the place of steps 2 to 5.
"""
