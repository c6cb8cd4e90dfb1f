"""Records what each repository makes of its models in answers/. The models were made up for this.

`python -m tools.record_yolo NAME`, with PyTorch, and either ultralytics installed (set YOLO_OFFLINE=true) or a checkout
of an older repository on PYTHONPATH. The answers are from ultralytics 8.4.190, and from the copies of the older
repositories' models/ in the packages yolov5 7.0.14, sas-yolov7 1.0.7 and pyyolov9 0.0.2.
"""

import json
import sys
import tempfile
from pathlib import Path

ANSWERS = Path(__file__).parents[1] / "tests/readers/yolo/answers"
SIZE = 128


def cases(repository):
    return [json.loads(line) for line in (ANSWERS / f"{repository}.jsonl").read_text().splitlines()]


def one_for_each_module(repository):
    """Of the models that work, enough to have every module."""
    first = {row[2]: case for case in reversed(cases(repository)) if case["answer"] for row in case["rows"]}
    return list({text_of(case): case for case in first.values()}.values())


def text_of(case):
    return json.dumps(case["keys"] | {"backbone": case["rows"][:-1], "head": case["rows"][-1:]})


def loader(repository):
    if repository != "ultralytics":
        from models.yolo import Model

        return lambda path: Model(str(path))
    from ultralytics import RTDETR, YOLO

    return lambda path: (RTDETR if "RTDETRDecoder" in path.read_text() else YOLO)(str(path)).model


def answer(load, path):
    """Each row's parameters and first shape in eval mode, or None if the model cannot be built and run."""
    import torch

    shapes = []

    def note_shape(module, inputs, output):
        while isinstance(output, tuple | list):
            output = output[0]
        shapes.append(list(output.shape))

    try:
        model = load(path).eval()
        for row in model.model:
            row.register_forward_hook(note_shape)
        with torch.no_grad():
            model(torch.zeros(1, 3, SIZE, SIZE))
    except Exception:
        return None
    return {"params": [sum(p.numel() for p in row.parameters()) for row in model.model], "shapes": shapes}


def record(repository):
    load, lines = loader(repository), []
    with tempfile.TemporaryDirectory() as folder:
        for case in cases(repository):
            path = Path(folder, case["name"])
            path.write_text(text_of(case))
            lines.append(json.dumps(case | {"answer": answer(load, path)}, separators=(",", ":")) + "\n")
    (ANSWERS / f"{repository}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    record(sys.argv[1])
