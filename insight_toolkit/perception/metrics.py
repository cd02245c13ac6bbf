"""Detection metrics: the backbone's predictions against the labels."""

from collections import Counter
from collections.abc import Collection

import torch
from torch import Tensor

from insight_toolkit.api import Objects, Scene

MATCH_RADIUS_PIXELS = 6.0
HARD_EXAMPLE_ERROR_PIXELS = 1.5


class DetectionMetrics:
    """Accumulates metrics for `scene`. INSIGHT's F-MAE counts only `policy_classes`."""

    def __init__(self, scene: Scene, policy_classes: Collection[str] = ()) -> None:
        self.scene = scene
        self._slot_classes = torch.repeat_interleave(torch.tensor([kind.capacity for kind in scene.kinds]))
        self._policy_mask = torch.tensor([kind.name in policy_classes for kind in scene.kinds])
        self._sums: Counter[str] = Counter()
        self._class_counts = torch.zeros(len(scene.kinds), 2, dtype=torch.int64)
        """The matched and the labeled objects of each class."""

    def add(self, predictions: Objects, labels: Objects) -> Tensor:
        """Accumulate a batch of frames, and return the mask of those with an error."""
        predictions, labels = (Objects(*map(Tensor.cpu, objects)) for objects in (predictions, labels))
        same_class = self._slot_classes[:, None] == self._slot_classes
        labeled, predicted = labels.presence == 1, predictions.presence > 0.5
        # Absent objects are infinitely far away. The axes are separate, since (..., 2) is not vectorized.
        label_centers = labels.boxes[..., :2].where(labeled[..., None], torch.inf).mT.contiguous()
        centers = predictions.boxes[..., :2].where(predicted[..., None], -torch.inf).mT.contiguous()
        squared_distances = torch.where(same_class, 0, torch.inf).repeat(len(labeled), 1, 1)
        for axis, pixel_count in enumerate((self.scene.width, self.scene.height)):
            differences = label_centers[:, axis, :, None] - centers[:, axis, None]
            squared_distances.addcmul_(differences, differences, value=pixel_count**2)
        squared_errors, nearest_slots = squared_distances.min(2)
        errors = squared_errors.sqrt()
        matched = errors <= MATCH_RADIUS_PIXELS
        unknown = labels.presence.isnan().float() @ same_class.float() > 0
        false_positives = predicted & ~unknown & (squared_distances.amin(1) > MATCH_RADIUS_PIXELS**2)
        # As in INSIGHT's MAE, a missed object counts as predicted at the origin.
        nearest = predictions.boxes[..., :2].take_along_dim(nearest_slots[..., None], 1)
        absolute_errors = (
            (labels.boxes[..., :2] - nearest.where(errors.isfinite()[..., None], 0)).abs().mean(2)
        )
        policy_labeled = labeled & self._policy_mask[self._slot_classes]
        terms = {
            "center_error": errors[matched],
            "false_positives": false_positives,
            "absolute_error": absolute_errors[labeled],
            "policy_labeled": policy_labeled,
            "policy_error": absolute_errors[policy_labeled],
        }
        self._sums.update({name: float(term.sum()) for name, term in terms.items()}, frames=len(labeled))
        slot_counts = torch.stack([matched.sum(0), labeled.sum(0)], 1)
        self._class_counts.index_add_(0, self._slot_classes, slot_counts)
        return (labeled & (errors > HARD_EXAMPLE_ERROR_PIXELS)).any(1) | false_positives.any(1)

    def compute_summary(self) -> dict[str, float]:
        """Return recall ("found"), center error, false positives per frame ("extra"), MAE and F-MAE.

        These pool all labeled objects, so "min_class_recall" and "unmeasured_class_count" accompany them.
        A metric without data is omitted.
        """
        sums, (matched_count, labeled_count) = self._sums, self._class_counts.sum(0).tolist()
        if not labeled_count:
            return {}
        return {
            "found": matched_count / labeled_count,
            "min_class_recall": min(self._compute_class_recalls().values()),
            "unmeasured_class_count": len(self._list_unmeasured_classes()),
            **({"error_px": sums["center_error"] / matched_count} if matched_count else {}),
            "extra": sums["false_positives"] / sums["frames"],
            "mae": sums["absolute_error"] / labeled_count,
            **({"f_mae": sums["policy_error"] / sums["policy_labeled"]} if sums["policy_labeled"] else {}),
            "frames": sums["frames"],
        }

    def _compute_class_recalls(self) -> dict[str, float]:
        rows = zip(self.scene.kinds, self._class_counts.tolist(), strict=True)
        return {kind.name: matched / labeled for kind, (matched, labeled) in rows if labeled}

    def _list_unmeasured_classes(self) -> list[str]:
        recalls = self._compute_class_recalls()
        return [kind.name for kind in self.scene.kinds if not kind.spare and kind.name not in recalls]

    def __str__(self) -> str:
        if not (summary := self.compute_summary()):
            return "no object was labeled, so the detector was not measured"
        recalls = self._compute_class_recalls()
        text = f"detection recall is {summary['found']:.1%}"
        worst = min(recalls, key=lambda name: recalls[name])
        if recalls[worst] < summary["found"]:
            text += f" (lowest: {worst}, {recalls[worst]:.1%})"
        formats = {"error_px": ", center error {:.2f} px", "mae": ", MAE {:.2%}", "f_mae": ", F-MAE {:.2%}"}
        text += "".join(template.format(summary[key]) for key, template in formats.items() if key in summary)
        if unmeasured := self._list_unmeasured_classes():
            text += f"; not measured, because never labeled: {', '.join(unmeasured)}"
        return text
