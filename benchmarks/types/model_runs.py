"""Build each package's models and call them on tiny inputs, so that their types can be traced.

The analyzers never see this file. Each class is named after the package that it runs, and imports
it late, because only that package is on the path. No weights are downloaded.
"""

import numpy as np
import pytest
import torch

SMALL_VIT = {"num_classes": 4, "dim": 16, "depth": 2, "heads": 2, "mlp_dim": 16}
PATCHED_VIT = SMALL_VIT | {"image_size": 32, "patch_size": 8}
SMALL_WAVENET = {"layers": 2, "residual_channels": 8, "gate_channels": 8, "skip_out_channels": 8}


def images(size):
    return torch.randn(2, 3, size, size)


def tokens(length):
    return torch.randint(0, 10, (2, length))


class Test_vit_pytorch:
    def test_variants(self):
        from vit_pytorch import cait, deepvit, local_vit, pit, rvt, t2t, vit

        for model in (vit.ViT, deepvit.DeepViT, local_vit.LocalViT, rvt.RvT):
            model(**PATCHED_VIT)(images(32))
        cait.CaiT(**PATCHED_VIT, cls_depth=1, layer_dropout=0.1)(images(32))
        pit.PiT(**PATCHED_VIT | {"depth": (1, 1)})(images(32))
        t2t.T2TViT(**SMALL_VIT, image_size=32, t2t_layers=((7, 4), (3, 2)))(images(32))

    def test_models_with_stages(self):
        from vit_pytorch import cross_vit, cvt, levit, twins_svt

        cvt.CvT(num_classes=4, s3_depth=1)(images(32))
        twins_svt.TwinsSVT(num_classes=4, s3_depth=1, s4_depth=1)(images(224))
        levit.LeViT(image_size=64, num_classes=4, dim=16, depth=1, heads=2, mlp_mult=2)(images(64))
        cross_vit.CrossViT(image_size=48, num_classes=4, sm_dim=8, lg_dim=16, depth=1)(images(48))

    def test_wrappers(self):
        from vit_pytorch import ViT, distill, efficient, mpp, recorder

        inner = torch.nn.Linear(16, 16)
        efficient.ViT(image_size=32, patch_size=8, num_classes=4, dim=16, transformer=inner)(
            images(32)
        )
        student = distill.DistillableViT(**PATCHED_VIT)
        wrapper = distill.DistillWrapper(teacher=ViT(**PATCHED_VIT), student=student)
        wrapper(images(32), torch.tensor([0, 1]))
        student.to_vit()
        recording = recorder.Recorder(ViT(**PATCHED_VIT))
        recording(images(32))
        recording.eject()
        mpp.MPP(ViT(**PATCHED_VIT | {"dim": 64}), patch_size=8, dim=64)(torch.rand(2, 3, 32, 32))


class Test_efficientnet_pytorch:
    def test_model(self):
        from efficientnet_pytorch import EfficientNet

        for size in (32, None):
            model = EfficientNet.from_name("efficientnet-b0", image_size=size, num_classes=4)
            model(images(32)).sum().backward()
        model.set_swish(memory_efficient=False)
        model.extract_endpoints(images(32))
        EfficientNet.from_name("efficientnet-b0", in_channels=1)
        EfficientNet.get_image_size("efficientnet-b1")

    def test_pooling(self):
        from efficientnet_pytorch.utils import get_same_padding_maxPool2d

        for size in (8, None):
            get_same_padding_maxPool2d(size)(3, 2)(images(8))


class Test_pytorch_pretrained_bert:
    def test_models(self):
        from pytorch_pretrained_bert import BertAdam, modeling

        config = modeling.BertConfig(10, 16, 2, num_attention_heads=2, intermediate_size=16)
        repr(modeling.BertConfig.from_dict(config.to_dict()))
        ids, labels = tokens(6), torch.tensor([0, 1])
        modeling.BertModel(config)(ids, torch.zeros_like(ids), torch.ones_like(ids))
        heads = {
            modeling.BertForPreTraining: (ids, ids, labels),
            modeling.BertForMaskedLM: (ids, ids),
            modeling.BertForNextSentencePrediction: (ids, labels),
            modeling.BertForSequenceClassification: (ids, labels),
            modeling.BertForTokenClassification: (ids, ids % 2),
            modeling.BertForMultipleChoice: (torch.stack([ids, ids], dim=1), labels),
            modeling.BertForQuestionAnswering: (ids, labels, labels),
        }
        for head, (inputs, *targets) in heads.items():
            model = head(config)
            given = (inputs, torch.zeros_like(inputs), torch.ones_like(inputs))
            model(*given)
            loss = model(*given, *targets)
        loss.backward()
        optimizer = BertAdam(model.parameters(), lr=0.01, warmup=0.1, t_total=10)
        optimizer.step()
        optimizer.get_lr()

    def test_tokenizer(self, tmp_path):
        from pytorch_pretrained_bert import BertTokenizer

        (tmp_path / "vocab.txt").write_text("[UNK]\nrun\n##ning\n,\n")
        tokenizer = BertTokenizer(str(tmp_path / "vocab.txt"))
        ids = tokenizer.convert_tokens_to_ids(tokenizer.tokenize("Running, fast"))
        tokenizer.convert_ids_to_tokens(ids)


class Test_pytorch_tabnet:
    def test_network(self):
        from pytorch_tabnet.tab_network import TabNet

        for mask in ("sparsemax", "entmax"):
            model = TabNet(4, 2, cat_idxs=[0], cat_dims=[3], mask_type=mask)
            model(torch.rand(8, 4))[0].sum().backward()
            model.forward_masks(torch.rand(8, 4))

    @pytest.mark.parametrize("estimator", ["TabNetClassifier", "TabNetRegressor"])
    def test_estimator(self, estimator):
        from pytorch_tabnet import tab_model

        rows, targets = np.random.rand(16, 4), np.arange(16) % 2
        if estimator == "TabNetRegressor":
            targets = targets.reshape(-1, 1).astype(float)
        model = getattr(tab_model, estimator)()
        model.fit(rows, targets, rows, targets, max_epochs=2)
        model.predict(rows)
        model.explain(rows)


class Test_torchfm:
    def test_models(self):
        from torchfm.model import (
            afi,
            afm,
            afn,
            dcn,
            dfm,
            ffm,
            fm,
            fnfm,
            fnn,
            lr,
            nfm,
            pnn,
            wd,
            xdfm,
        )

        fields, hidden, dropouts = [10, 10, 10], (8, 8), (0.1, 0.1, 0.1)
        for model in (
            afi.AutomaticFeatureInteractionModel(fields, 4, 4, 2, 2, hidden, dropouts),
            afm.AttentionalFactorizationMachineModel(fields, 4, 4, dropouts),
            afn.AdaptiveFactorizationNetwork(fields, 4, 4, hidden, dropouts),
            dcn.DeepCrossNetworkModel(fields, 4, 2, hidden, 0.1),
            dfm.DeepFactorizationMachineModel(fields, 4, hidden, 0.1),
            ffm.FieldAwareFactorizationMachineModel(fields, 4),
            fm.FactorizationMachineModel(fields, 4),
            fnfm.FieldAwareNeuralFactorizationMachineModel(fields, 4, hidden, dropouts),
            fnn.FactorizationSupportedNeuralNetworkModel(fields, 4, hidden, 0.1),
            lr.LogisticRegressionModel(fields),
            nfm.NeuralFactorizationMachineModel(fields, 4, hidden, dropouts),
            pnn.ProductNeuralNetworkModel(fields, 4, hidden, 0.1),
            pnn.ProductNeuralNetworkModel(fields, 4, hidden, 0.1, method="outer"),
            wd.WideAndDeepModel(fields, 4, hidden, 0.1),
            xdfm.ExtremeDeepFactorizationMachineModel(fields, 4, hidden, 0.1, hidden),
        ):
            model(tokens(3))


class Test_dnc:
    @pytest.mark.parametrize("cell", ["lstm", "gru", "rnn"])
    @pytest.mark.parametrize("debug", [False, True])
    def test_model(self, cell, debug):
        from dnc import DNC

        model = DNC(8, 8, rnn_type=cell, debug=debug, independent_linears=debug)
        state = model(torch.randn(2, 3, 8))[1]
        model(torch.randn(2, 3, 8), state, reset_experience=True)
        repr(model)


class Test_linformer_pytorch:
    @pytest.mark.parametrize("method", ["learnable", "convolution", "no_params"])
    def test_models(self, method):
        from linformer_pytorch import Linformer, LinformerLM, Padder

        Padder(Linformer(16, 8, 4, method=method))(torch.randn(2, 12, 8))
        LinformerLM(10, 16, 8, dim_k=4, emb_dim=4, causal=True, method=method)(tokens(16))

    def test_translation(self):
        from linformer_pytorch import LinformerEncDec

        LinformerEncDec(10, 16, 8, 10, 16, 8, enc_dim_k=4, dec_dim_k=4)(tokens(16), tokens(16))


class Test_resnest:
    def test_models(self):
        from resnest.torch import ablation, resnest, resnet

        resnest.resnest50(num_classes=4)(images(32))
        ablation.resnest50_fast_1s1x64d()(images(32))
        resnet.ResNet(resnet.Bottleneck, [1, 1, 1, 1], dilated=True, last_gamma=True)(images(32))


class Test_wavenet_vocoder:
    def test_conditioned(self):
        from wavenet_vocoder import WaveNet

        conditions = {"cin_channels": 2, "gin_channels": 4, "n_speakers": 2}
        upsampling = {"upsample_conditional_features": True, "upsample_scales": [2]}
        model = WaveNet(256, **SMALL_WAVENET, **conditions, **upsampling).eval()
        features, speaker = torch.randn(1, 2, 4), torch.tensor([1])
        model(torch.randn(1, 256, 8), features, speaker, softmax=True)
        model.make_generation_fast()
        with torch.no_grad():
            model.incremental_forward(c=features, g=speaker, T=8)

    def test_mixture(self):
        from wavenet_vocoder import builder, mixture

        model = builder.wavenet(6, **SMALL_WAVENET, scalar_input=True).eval()
        output = model(torch.randn(1, 1, 8))
        mixture.discretized_mix_logistic_loss(output, torch.rand(1, 8, 1))
        mixture.sample_from_discretized_mix_logistic(output)
        with torch.no_grad():
            model.incremental_forward(T=4)
