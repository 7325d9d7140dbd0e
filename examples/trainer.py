"""Train a SemanticCodeModel with a plain Trainer. Build a store, and then run this on it:

semantic-dataset build store --preset small --analyzer ty --alignment causal
python examples/trainer.py store HuggingFaceTB/SmolLM2-135M
"""

import sys

from transformers import AutoTokenizer, Trainer, TrainingArguments

import pytorch_semantic_dataset as psd

store, base = sys.argv[1:]

# Trainer shuffles, divides and resumes the data itself, so it takes the windows by index.
windows = psd.PackedDataset.from_store(store, context_length=128, candidates=True).map_style()

# The provenance is saved with the model, so that `evaluate` and `complete` can make the same stream.
# It also says that the windows have candidates, so the model gets a pointer.
model = psd.SemanticCodeModel(base, provenance=psd.provenance(windows), freeze_base=True)

trainer = Trainer(
    model,
    TrainingArguments(
        "semantic-model", max_steps=10, learning_rate=1e-3, per_device_train_batch_size=2
    ),
    data_collator=psd.SemanticDataCollator(AutoTokenizer.from_pretrained(base)),
    train_dataset=windows,
)
trainer.train()
trainer.save_model()
print("Saved to semantic-model/")
