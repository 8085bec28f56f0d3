"""A detector's post-processing: decode the boxes, drop the weak ones, and suppress duplicates within each class."""

import numpy as np

import mlc

MOST = 10  # detections for each image


def detect(anchors, offsets, logits):
    """The boxes, classes and scores of one image. How many there are depends on the data."""
    probabilities = mlc.softmax(logits)[:, 1:]  # class 0 is the background
    anchor, label = np.nonzero(probabilities > 0.5)
    scores, anchors, offsets = probabilities[anchor, label], anchors[anchor], offsets[anchor]

    centres = anchors[:, :2] + offsets[:, :2] * anchors[:, 2:]
    reach = anchors[:, 2:] * np.exp(offsets[:, 2:]) / 2
    boxes = np.concatenate([centres - reach, centres + reach], axis=1).clip(0, 1)

    apart = boxes + 2 * label[:, None].astype(boxes.dtype)  # so that boxes of different classes never overlap
    kept = mlc.non_max_suppression(apart, scores, iou_threshold=0.45, max_output=MOST)
    return boxes[kept], label[kept] + 1, scores[kept]


@mlc.jit
def detect_batch(anchors, offsets, logits):
    return [detect(anchors, offsets[image], logits[image]) for image in range(len(offsets))]


# In place of a network: every anchor near an object reports it, a little off. A box here is (x, y, width, height).
scenes = [{1: (0.3, 0.3, 0.2, 0.3), 2: (0.32, 0.3, 0.2, 0.3), 3: (0.7, 0.6, 0.3, 0.2)}, {}, {2: (0.5, 0.8, 0.4, 0.2)}]
rng = np.random.default_rng(0)
anchors = np.hstack([rng.random((5000, 2)), np.full((5000, 2), 0.25)])
offsets, logits = rng.normal(0, 0.02, (3, 5000, 4)), np.tile([3.0, 0, 0, 0], (3, 5000, 1))
for image, scene in enumerate(scenes):
    for label, box in scene.items():
        near = (np.abs(anchors[:, :2] - box[:2]).max(axis=1) < 0.08) & (np.arange(5000) % 3 == label - 1)
        offsets[image, near, :2] += (box[:2] - anchors[near, :2]) / 0.25
        offsets[image, near, 2:] += np.log(np.divide(box[2:], 0.25))
        logits[image, near, label] = rng.uniform(4, 8, near.sum())

for scene, (boxes, labels, scores) in zip(scenes, detect_batch(anchors, offsets, logits), strict=True):
    print(f"{len(boxes)} objects")
    assert sorted(labels) == sorted(scene)
    for box, label, score in zip(boxes, labels, scores, strict=True):
        print(f"  class {label} at {box.round(2)}, score {score:.2f}")
        assert np.allclose([*(box[:2] + box[2:]) / 2, *(box[2:] - box[:2])], scene[label], atol=0.03)
