"""Checkpoints with random weights whose outputs depend on the image, made by whichever Ultralytics is installed."""

import torch
from ultralytics.nn import tasks

MODEL_CLASSES = {"obb": tasks.OBBModel, "seg": tasks.SegmentationModel, "pose": tasks.PoseModel}
IMAGES = torch.rand(2, 3, 96, 128, generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def save(path, name, **keys):
    """Saves the built-in model with `keys` in its YAML, and returns its exported outputs for IMAGES.

    There is a list of them for the one-to-many head, and then one for any end-to-end head."""
    torch.manual_seed(0)
    model = MODEL_CLASSES[name.partition("-")[2]](tasks.yaml_model_load(f"{name}.yaml") | keys, verbose=False)
    for key, tensor in model.named_parameters():
        if tensor.dim() == 1:
            # Activations that are mostly positive keep a deep network from amplifying its rounding errors.
            tensor.uniform_(-0.1, 0.1).add_(0.5 * (".bn." in key))
    norms = {module: module.momentum for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)}
    for module in norms:
        module.momentum = 1
    model.train()(IMAGES)
    for module, momentum in norms.items():
        module.momentum = momentum
    torch.save({"model": model.eval()}, path)

    head = model.model[-1]
    head.export, head.format, head.max_det = True, "onnx", 200
    results = []
    for end_to_end in (False, True) if hasattr(head, "one2one_cv2") else (False,):
        head._end2end = end_to_end
        outputs = model(IMAGES)
        results.append([output.numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])])
    return results
