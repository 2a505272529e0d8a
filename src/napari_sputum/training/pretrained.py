"""The published weights that training starts from."""

from pathlib import Path

from safetensors.torch import load_file, save_file

from napari_sputum.core.atomic import replacing
from napari_sputum.core.errors import InputError
from napari_sputum.training.architectures import Weights

RESNET, DINO = "timm/resnet18.a1_in1k", "facebook/dinov2-small"
_UNUSED = ("layer4.", "fc.")


def pretrained(repository: str, work: Path) -> Weights:
    """Downloaded once into the work folder, which can then go to a machine that is offline."""
    path = work / f"{repository.partition('/')[2]}.safetensors"
    if not path.exists():
        from huggingface_hub import hf_hub_download

        try:
            weights = load_file(hf_hub_download(repository, "model.safetensors"))
        except OSError as error:
            raise InputError(f"{repository} could not be downloaded: {error}") from error
        with replacing(path) as scratch:
            save_file(
                {
                    name: values.half() if values.ndim > 1 else values
                    for name, values in weights.items()
                    if not name.startswith(_UNUSED)
                },
                scratch,
            )
    return load_file(path)
