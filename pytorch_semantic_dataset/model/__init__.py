"""`SemanticCodeModel`: a causal language model that reads or predicts the semantic stream.

model         wraps a `base_model` with its `adapters`; see also `config`
fusion        corrects the hidden states, and holds the `pointer`; `hooks` bring both into the base
loss          the next-token loss, and the loss on vectors that are targets
documents     keeps packed documents apart in the base model
pitfalls      refuses set-ups that would train wrongly
trainer_hooks tell a model under any Trainer its data's stream, and keep its losses under smoothing
collator      pads rows and windows into batches
saving        what a checkpoint records, with the weights that are `left_out`; see also `auto_classes`
checkpoint    opens any model for inference
vocabulary    compares a model's tokenizer with a store's, and finds its start token
"""
