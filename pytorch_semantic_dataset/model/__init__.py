"""`SemanticCodeModel`: a causal language model that reads or predicts the semantic stream.

model         runs a batch with its stream; see also its `config`
wrapper       holds the base model, with its `adapters`
fusion        the added layers, which `hooks` bring into the base
loss          the next-token loss, and the loss on vectors that are targets
documents     keeps packed documents apart in the base model
pitfalls      refuses set-ups that would train wrongly
trainer_hooks tell a model under any Trainer its data's stream, and keep its losses under smoothing
collator      pads rows and windows into batches
saving        what a checkpoint records and leaves out; see also `migrate` and `auto_classes`
inference     opens or borrows any model to run it
store_checks  compare a model's token ids and training files with a store's
"""
