"""What an editor could know with the cursor at a place and nothing typed beyond it.

`reader` scans the text from left to right and notes what stands before each cursor. `probes` asks
the analyzer about it, on a copy that ends before the statement being typed. `outlook` is the result.
"""
