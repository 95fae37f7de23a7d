"""Stock architectures of transformers, timm and torchvision, in tiny configurations with random weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import timm
import torch
import transformers
from torch import nn
from torchvision import models

OUTPUTS, VOCABULARY, LENGTH = 2, 24, 8


@dataclass
class Architecture:
    library: str
    name: str
    build: Callable[[], nn.Module]
    inputs: Callable[[int], dict[str, torch.Tensor]]
    has_experts: bool = False


class Logits(nn.Module):
    """A transformers model that returns its logits alone."""

    def __init__(self, model):
        super().__init__()
        self.model = model


class TextLogits(Logits):
    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask).logits


class LastTokenLogits(Logits):
    """For language models that have no head for classification."""

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask).logits[:, -1, :OUTPUTS]


class TranslationLogits(Logits):
    def forward(self, input_ids, attention_mask):
        output = self.model(input_ids=input_ids, attention_mask=attention_mask, decoder_input_ids=input_ids[:, :3])
        return output.logits[:, -1, :OUTPUTS]


class SignalLogits(Logits):
    def forward(self, x):
        return self.model(x).logits


def padded_text(rows):
    mask = (torch.arange(LENGTH) < LENGTH - torch.arange(rows)[:, None] % 3).long()
    return {"input_ids": torch.randint(3, VOCABULARY, (rows, LENGTH)) * mask, "attention_mask": mask}


def signal(*shape):
    return lambda rows: {"x": torch.randn(rows, *shape, dtype=torch.float64)}


# Each configuration takes those of these settings that it has.
SMALL = dict(
    vocab_size=VOCABULARY, hidden_size=16, embedding_size=16, intermediate_size=24, num_hidden_layers=2,
    num_attention_heads=2, num_key_value_heads=1, head_dim=8, max_position_embeddings=32, n_inner=24, hidden_dim=24,
    d_ff=24, d_kv=8, ffn_dim=24, word_embed_proj_dim=16, pooler_hidden_size=16, rotary_dim=4, sliding_window=4,
    encoder_layers=1, decoder_layers=1, num_decoder_layers=1, encoder_attention_heads=2, decoder_attention_heads=2,
    encoder_ffn_dim=24, decoder_ffn_dim=24, num_local_experts=3, num_experts=3, num_experts_per_tok=2,
    moe_intermediate_size=8, shared_expert_intermediate_size=8, initializer_range=0.3, use_cache=False,
    image_size=16, patch_size=8,
)  # fmt: skip


def from_config(name, auto, wrapper, **settings):
    usual = transformers.AutoConfig.for_model(name)
    own = {
        key: value
        for key, value in SMALL.items()
        if hasattr(usual, key) and not isinstance(getattr(type(usual), key, None), property)
    }
    tokens = dict(pad_token_id=0, bos_token_id=1, eos_token_id=2) if "vocab_size" in own else {}
    config = transformers.AutoConfig.for_model(name, **{**own, **tokens, "num_labels": OUTPUTS, **settings})
    return wrapper(getattr(transformers, auto).from_config(config))


def text(name, has_experts=False, auto="AutoModelForSequenceClassification", wrapper=TextLogits, **settings):
    return Architecture(
        "transformers", name, partial(from_config, name, auto, wrapper, **settings), padded_text, has_experts
    )


def language(name, has_experts=False, **settings):
    return text(name, has_experts, "AutoModelForCausalLM", LastTokenLogits, **settings)


def translation(name, has_experts=False, **settings):
    return text(name, has_experts, "AutoModelForSeq2SeqLM", TranslationLogits, **settings)


def perceiving(name, shape=(3, 16, 16), auto="AutoModelForImageClassification", **settings):
    return Architecture(
        "transformers", name, partial(from_config, name, auto, SignalLogits, **settings), signal(*shape)
    )


def from_timm(name, size=32, **settings):
    return Architecture(
        "timm", name, partial(timm.create_model, name, num_classes=OUTPUTS, **settings), signal(3, size, size)
    )


def from_class(library, name, build, *arguments, shape=(3, 32, 32), **settings):
    return Architecture(library, name, partial(build, *arguments, num_classes=OUTPUTS, **settings), signal(*shape))


from_torchvision = partial(from_class, "torchvision")


LATENT_ATTENTION = dict(
    kv_lora_rank=8,
    q_lora_rank=8,
    qk_rope_head_dim=4,
    qk_nope_head_dim=4,
    v_head_dim=4,
    num_key_value_heads=2,
    head_dim=4,
)
TINY_VIT = dict(img_size=32, depth=2, embed_dim=16, num_heads=2)

ARCHITECTURES = [
    text("bert"),
    text("roberta"),
    text("distilbert"),
    text("albert"),
    text("electra"),
    text("deberta-v2", relative_attention=True, position_buckets=8, pos_att_type=["p2c", "c2p"]),
    text("modernbert", local_attention=4, cls_token_id=1, sep_token_id=2),
    text("mpnet"),
    text("convbert", conv_kernel_size=3),
    text("roformer"),
    text("squeezebert", q_groups=2, k_groups=2, v_groups=2, intermediate_groups=2, output_groups=2),
    text("esm", position_embedding_type="rotary", mask_token_id=1),
    text("gpt2"),
    text("gpt_neox"),
    text("gptj"),
    text("opt"),
    text("bloom"),
    text("falcon"),
    text("llama"),
    text("mistral"),
    text("qwen3"),
    text("gemma2"),
    text("phi3"),
    text("starcoder2"),
    language("olmo2"),
    language("cohere"),
    language("mamba", state_size=4, intermediate_size=32),
    text("mixtral", True),
    text("qwen2_moe", True),
    text("qwen3_moe", True),
    text("phimoe", True),
    text("gpt_oss", True),
    text("deepseek_v3", True, n_routed_experts=4, num_local_experts=4, num_experts=4, n_group=2, topk_group=1,
         first_k_dense_replace=1, **LATENT_ATTENTION),
    language("olmoe", True),
    language("granitemoe", True),
    translation("t5", decoder_start_token_id=0),
    translation("bart"),
    translation("pegasus"),
    perceiving("vit"),
    perceiving("dinov2"),
    perceiving("beit", use_relative_position_bias=True),
    perceiving("swinv2", patch_size=2, num_attention_heads=[1, 2], embed_dim=8, depths=[2, 1], num_heads=[1, 2],
         window_size=4),
    perceiving("segformer", (3, 32, 32), hidden_sizes=[4, 4, 8, 8], depths=[1] * 4, num_attention_heads=[1] * 4),
    perceiving("convnextv2", (3, 32, 32), patch_size=4, hidden_sizes=[4, 4, 4, 4], depths=[1] * 4),
    perceiving(
        "wav2vec2", (200,), "AutoModelForAudioClassification", conv_dim=(8, 8), conv_stride=(5, 2), conv_kernel=(10, 3),
        num_conv_pos_embeddings=4, num_conv_pos_embedding_groups=2, classifier_proj_size=8,
    ),
    perceiving("whisper", (8, 16), "AutoModelForAudioClassification", num_mel_bins=8, max_source_positions=8,
         classifier_proj_size=8),
    from_timm("test_resnet"),
    from_timm("test_efficientnet"),
    from_timm("test_efficientnet_evos"),
    from_timm("test_convnext"),
    from_timm("test_byobnet"),
    from_timm("test_nfnet"),
    from_timm("test_mambaout"),
    from_timm("test_vit3", img_size=32, depth=2),
    from_timm("deit_tiny_distilled_patch16_224", **TINY_VIT),
    from_timm("eva02_tiny_patch14_224", 28, **{**TINY_VIT, "img_size": 28}),
    from_timm("cait_xxs24_224", **TINY_VIT),
    from_timm("xcit_nano_12_p16_224", **TINY_VIT),
    from_class("timm", "mlp_mixer", timm.models.MlpMixer, img_size=32, num_blocks=2, embed_dim=16),
    from_timm("swin_tiny_patch4_window7_224", img_size=32, window_size=4, embed_dim=8, depths=(2, 1), num_heads=(1, 2)),
    from_class("timm", "poolformer", timm.models.MetaFormer, depths=(1, 1, 1, 1), dims=(4, 4, 8, 8)),
    from_timm("pvt_v2_b0", depths=(1, 1, 1, 1), embed_dims=(8, 8, 10, 16)),
    from_class("timm", "focalnet", timm.models.FocalNet, depths=(1, 1, 1, 1), embed_dim=4),
    from_timm("mobilevit_xxs", 64),
    from_timm("ghostnet_050"),
    from_torchvision("resnext", models.ResNet, models.resnet.Bottleneck, [1, 1, 1, 1], groups=2, width_per_group=2),
    from_torchvision("densenet", models.DenseNet, 4, (2, 2), 8),
    from_torchvision("squeezenet", models.squeezenet1_1, shape=(3, 48, 48)),
    from_torchvision("mobilenet_v3", models.mobilenet_v3_small, width_mult=0.25),
    from_torchvision("shufflenet_v2", models.ShuffleNetV2, [1, 2, 1], [4, 8, 8, 16, 16]),
    from_torchvision("mnasnet", models.MNASNet, 0.1),
    from_torchvision("convnext", models.ConvNeXt, [models.convnext.CNBlockConfig(8, 16, 1),
         models.convnext.CNBlockConfig(16, None, 1)]),
    from_torchvision("vision_transformer", models.VisionTransformer, 32, 8, 2, 2, 16, 24),
    from_torchvision("swin_transformer", models.SwinTransformer, [4, 4], 8, [2, 1], [1, 2], [4, 4]),
    from_torchvision("maxvit", models.MaxVit, (32, 32), 8, 2, [8, 16], [1, 1], 4, 0.0),
]  # fmt: skip
