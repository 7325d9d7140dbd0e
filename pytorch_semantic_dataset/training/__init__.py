"""Fuse the semantic stream into a language model, and train, evaluate and use that model.

model         `SemanticCodeModel`, which wraps a `base_model` with its `adapters`; see also `config`
fusion        corrects the hidden states, and holds the `pointer`; `hooks` bring both into the base
saving        what a checkpoint records, with the weights that are `left_out`; see also `auto_classes`
loss          the next-token loss, and the loss on vectors that are targets
documents     keeps packed documents apart in the base model
pitfalls      refuses set-ups that would train wrongly
trainer_hooks tell a model under any Trainer its data's stream, and keep its losses under smoothing
collator      pads rows and windows into batches
train         runs a Trainer in a `run_folder`, with `settings`, `windows` and a `starting_point`
controls      the streams that say nothing, for comparisons
vocabulary    compares a model's tokenizer with a store's, and finds its start token
trained_files the record of a run's files, which `evaluate` leaves out
checkpoint    opens any model for inference
evaluate      measures each `contestant` by `scoring`; a `comparison` also counts `invented` members
completer     continues texts by `decoding`, under a `constraint`; `complete` does so once
live          the analysis of a growing text, from which come the `live_stream` and the `live_context`
"""
