"""The `completer` continues texts by `decoding`, under a `constraint`. `complete` does so once.

`live` analyses a growing text, and from that come the `live_stream` and the `live_context`.
"""
