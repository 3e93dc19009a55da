"""Exports one of torchvision's detectors with its post-processing, and pictures for it.

Usage: export_detectors.py FILE.onnx NAME

The weights are random. The score threshold lies just above all that a flat picture gets, so that one has no objects.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.models import detection

SIDE = 320
DETECTORS = {
    "ssdlite": detection.ssdlite320_mobilenet_v3_large,
    "faster_rcnn": detection.fasterrcnn_mobilenet_v3_large_320_fpn,
}


def rectangles() -> Tensor:
    picture = torch.full((1, 3, SIDE, SIDE), 0.5)
    for top, left, height, width in torch.randint(SIDE - 40, (60, 4)).tolist():
        picture[..., top : top + 10 + height // 3, left : left + 10 + width // 3] = torch.rand(3, 1, 1)
    return (picture + 0.1 * torch.randn_like(picture)).clamp(0, 1)


@torch.no_grad()
def main(file: str, name: str) -> None:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    net = DETECTORS[name](weights=None, weights_backbone=None).eval()
    for norm in net.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.momentum = 1.0
            norm.train()
    net(torch.cat([rectangles() for _ in range(4)]))
    net.eval()
    chooser = getattr(net, "roi_heads", net)
    if chooser is not net:  # else all scores are nearly equal
        chooser.box_predictor.cls_score.weight.mul_(12)
        net.rpn.head.cls_logits.weight.mul_(10)
    pictures = [torch.full((1, 3, SIDE, SIDE), 0.5), rectangles(), rectangles(), rectangles()]
    chooser.score_thresh = 0.0
    found = net(pictures[0])[0]
    chooser.score_thresh = 1.1 * found["scores"].max().item()
    np.save(Path(file).with_suffix(".npy"), torch.stack(pictures).numpy())
    names = {"input_names": ["image"], "output_names": list(found)}
    torch.onnx.export(net, (pictures[1],), file, opset_version=17, dynamo=False, **names)


if __name__ == "__main__":
    main(*sys.argv[1:])
