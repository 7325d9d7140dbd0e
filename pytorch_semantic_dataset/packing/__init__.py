"""Cut the documents of Parquet shards into fixed-length training windows.

The documents are joined end to end into one token stream, and window k starts at token
k * context_length. Any window can be read without those before it, so resuming replays nothing.

    shards         finds the Parquet files, and reads the documents of a row group
    index          counts a shard's tokens, and notices when the shard changes
    decoder        decodes row groups into slices of the stream, in the background
    token_cache    keeps the decoded tokens on disk if there is room, and maps them into memory
    token_stream   reads any slice of the joined documents, from the cache or else the decoder
    shuffle        orders the windows of an epoch
    windows        turns a slice into tensors
    position       tracks how far the training loop has come, and checks a saved state
    dataset        puts these together, with the settings in `config`

The first four must not import torch, since `semantic-dataset cache` imports what declares a cache.
"""
