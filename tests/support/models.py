"""Tiny real models, and a Trainer for them."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM, Trainer, TrainingArguments

import pytorch_semantic_dataset as psd

WIDTH = 16


def as_if_trained(model):
    """Give the fusion random weights, as if after training. An untrained one hides every leak."""
    torch.manual_seed(1)
    for parameter in model.fusion.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    return model.eval()


def tiny_base(model_type="llama", **settings):
    """Return a real, tiny base of any architecture, with room for the ids of `batch`."""
    sizes = {
        "vocab_size": 1000, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2,
        "num_attention_heads": 2, "num_key_value_heads": 2, "initializer_range": 0.2,
    }  # fmt: skip
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **sizes | settings))


def reading(base, **settings):
    """Return a model that reads made-up vectors, also beside labels."""
    return psd.SemanticCodeModel(base, WIDTH, alignment="causal", **settings)


def rows_of(batch):
    return [{name: values[index] for name, values in batch.items()} for index in range(2)]


def trainable(model):
    return {name for name, parameter in model.named_parameters() if parameter.requires_grad}


def trainer(model, data, tokenizer, folder, **settings):
    settings = {"max_steps": 2, "per_device_train_batch_size": 2, "learning_rate": 0.01} | settings
    arguments = TrainingArguments(
        folder, report_to="none", dataloader_pin_memory=False, disable_tqdm=True, **settings
    )
    return Trainer(model, arguments, psd.SemanticDataCollator(tokenizer), data)
