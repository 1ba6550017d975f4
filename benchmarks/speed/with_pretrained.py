"""Pretrained networks in their makers' own code."""

import torch
import workload as w

SIDE = 336  # at which a photo model's backbone sees a square photograph


def dinov2(count: int) -> w.Work:
    """The network alone, on photographs that are resized already, four at a time."""
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small")
    x = torch.from_numpy(w.squares(count, SIDE)).permute(0, 3, 1, 2) / 255
    return torch.inference_mode()(lambda: [model(batch) for batch in x.split(4)])


def autoencoder(side: int) -> w.Work:
    from diffusers import AutoencoderKL

    model = AutoencoderKL.from_pretrained("stabilityai/sd-vae-ft-mse")
    model.to(memory_format=torch.channels_last)
    x = torch.from_numpy(w.squares(1, side)).permute(0, 3, 1, 2) / 127.5 - 1
    return torch.inference_mode()(lambda: model(x))


if __name__ == "__main__":
    w.serve(globals())
