"""Model loading and preprocessing for the SAM 2 segmenter and tracker.

The processors of transformers would do the resizing, but they need torchvision for it.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from insight_toolkit.api import UserError

DEFAULT_MODEL = "facebook/sam2.1-hiera-tiny"
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""The ImageNet statistics, with which the model was trained."""


def load_model(model_class: Any, name: str, device: torch.device) -> Any:
    try:
        model = model_class.from_pretrained(name, use_safetensors=True, dtype=torch.float32)
    except (OSError, ValueError) as error:
        raise UserError(
            f"The model {name} could not be loaded: {str(error).partition(chr(10))[0]}\n"
            "Finished stages are kept, and the same command resumes after them."
        ) from error
    return model.to(device).eval()


def preprocess_frames(frames: np.ndarray, model: Any) -> Tensor:
    """Convert uint8 (frames, height, width, 3) to the model's square input."""
    pixels = torch.tensor(frames, device=model.device).permute(0, 3, 1, 2) / 255
    pixels = F.interpolate(pixels, model.config.prompt_encoder_config.image_size, mode="bilinear")
    mean, std = pixels.new_tensor([MEAN, STD])[..., None, None]
    return (pixels - mean) / std


def scale_boxes(boxes: np.ndarray, frame: np.ndarray, model: Any) -> Tensor:
    """Scale boxes (objects, 4) from a frame's pixels to the model's."""
    height, width = frame.shape[:2]
    scaled = boxes / [width, height, width, height] * model.config.prompt_encoder_config.image_size
    return torch.tensor(scaled, dtype=torch.float32, device=model.device)


def decode_masks(logits: Tensor, frame: np.ndarray) -> np.ndarray:
    """Convert logits (objects, 1, rows, columns) to bool (objects, height, width)."""
    return (F.interpolate(logits.float(), frame.shape[:2], mode="bilinear")[:, 0] > 0).cpu().numpy()
