"""The training losses of the `longterm` network.

A batch has N clips of V views. The first view of a clip gives the template, and each of the others
is searched, which makes M = N * (V - 1) searches. Boxes are center and size, in crop pixels.
"""

import torch
from torch import Tensor
from torch.nn import functional

from followspot.trackers.longterm.architecture import LongTermArchitecture, select_peaks
from followspot.trackers.nn.box_overlap import compute_iou_and_giou
from followspot.trackers.nn.clips import Clips
from followspot.trackers.nn.features import compute_cell_centers, pool_box_features
from followspot.trackers.nn.geometry import SCAN_STRIDE, STRIDE
from followspot.trackers.nn.tensor_random import TensorRandom

INVERSE_TEMPERATURE = 14.0
"""Of the contrastive losses."""
DECISION_SIMILARITY = 0.55
"""The cosine similarity at which two embeddings are equally likely to be of one object or two."""
MASKED_LOGIT = -50


def compute_losses(network: LongTermArchitecture, clips: Clips) -> dict[str, Tensor]:
    """Return the weighted loss terms, and the mean IoU of the best peaks as `_iou`."""
    clip_count, view_count = clips.visible.shape
    random = TensorRandom(clips.images.device)
    crops = clips.images.flatten(0, 1).contiguous(memory_format=torch.channels_last)
    features = network.extract_features(crops)
    search_features = features.unflatten(0, (clip_count, view_count))[:, 1:].flatten(0, 1)

    pooled = pool_box_features(features, _jitter_boxes(clips.boxes, random).flatten(0, 1))
    templates, drifted_templates = pooled.unflatten(0, (clip_count, view_count)).float().unbind(2)
    first_templates = templates[:, :1].expand(-1, view_count - 1, -1, -1)
    memory_templates = _simulate_memory(drifted_templates, clips.visible, random)
    response = network.compute_response(
        search_features, torch.cat([first_templates, memory_templates], 2).flatten(0, 1)
    )
    redetection_map = network.compute_redetection_map(search_features)

    with torch.autocast(crops.device.type, enabled=False):
        true_boxes = clips.boxes[:, 1:].flatten(0, 1)
        visibility = clips.visible[:, 1:].flatten()
        presence = ((visibility - 0.15) / 0.3).clamp(0, 1)
        terms = _compute_dense_losses(response, true_boxes, visibility, presence)

        peaks = select_peaks(response, position_prior=1.0)
        peak_logits = peaks[..., 0]
        peak_boxes = peaks[..., 2:].detach()
        iou = compute_iou_and_giou(peak_boxes, true_boxes[:, None])[0]
        terms["_iou"] = (iou[:, 0] * presence).sum() / presence.sum().clamp_min(1)

        view_embeddings, queries = network.embed_templates(templates)
        peak_templates = pool_box_features(search_features.float(), peak_boxes)
        peak_embeddings = network.embed_templates(peak_templates)[0]
        is_visible = visibility[:, None] > 0.6
        is_positive = (iou > 0.55) & is_visible
        is_negative = (iou < 0.2) | (visibility[:, None] < 0.05)
        terms["peak"] = _compute_peak_loss(peak_logits, iou, is_positive, is_negative)

        is_other_object = clips.identities[:, None] != clips.identities
        # Each search has the embedding of its true box, and then those of its peaks.
        terms["identity"] = _compute_identity_loss(
            anchors=view_embeddings[:, 0],
            embeddings=torch.cat(
                [view_embeddings[:, 1:].flatten(0, 1)[:, None], peak_embeddings], 1
            ),
            is_positive=torch.cat([is_visible, is_positive], 1),
            is_negative=functional.pad(is_negative, (1, 0)),
            is_other_object=is_other_object,
        )
        terms["scout"] = _compute_redetection_loss(
            queries[:, 0], redetection_map.float(), true_boxes, visibility, is_other_object
        )
    return terms


def _jitter_boxes(boxes: Tensor, random: TensorRandom) -> Tensor:
    """Return (N, V, 2, 4): each of the (N, V, 4) `boxes` with noise, and with added drift.

    The first view simulates a user's box, and the others simulate the tracker's estimates. The
    drifted boxes fill the memory and share one error, so that the head learns not to take its box
    from the memory, which would make errors accumulate.
    """
    clip_count, view_count, _ = boxes.shape
    noise = random.sample_normal(0.05, clip_count, view_count, 4)
    noise[:, 0] *= 0.4
    drift = random.sample_normal(0.11, clip_count, 1, 4)
    drift = torch.where(random.sample_bernoulli(0.3, clip_count, 1, 1), 2 * drift, drift)
    errors = torch.stack([noise, noise + drift], 2)
    centers, sizes = boxes[:, :, None].split(2, -1)
    return torch.cat([centers + sizes * errors[..., :2], sizes * (1.7 * errors[..., 2:]).exp()], -1)


def _simulate_memory(templates: Tensor, visibility: Tensor, random: TensorRandom) -> Tensor:
    """Return a short-term template for each searched view: a random mean of the other views'."""
    clip_count, view_count = visibility.shape
    other_view_mask = 1 - torch.eye(view_count, device=visibility.device)[1:]
    weights = (
        random.sample_uniform(0, 1, clip_count, view_count - 1, view_count) ** 2 * other_view_mask
    )
    # Sometimes the memory holds an occluder or a distractor, which the head must learn to ignore.
    is_contaminated = random.sample_bernoulli(0.15, clip_count, view_count - 1, 1)
    is_included = (visibility[:, None] > 0.55) | is_contaminated
    has_memory = random.sample_bernoulli(0.85, clip_count, view_count - 1, 1)
    weights = weights * is_included * has_memory
    weights[..., 0] = 0.1 * weights[..., 0] + 1e-3
    means = (weights / weights.sum(2, keepdim=True)) @ templates.flatten(2)
    return means.unflatten(2, templates.shape[2:]).float()


def _compute_dense_losses(
    response: Tensor,  # (M, 6, S, S)
    true_boxes: Tensor,  # (M, 4)
    visibility: Tensor,  # (M,)
    presence: Tensor,  # (M,): 0 for a hidden target, rising to 1 for a visible one
) -> dict[str, Tensor]:
    """Return the losses of every cell's center logit, box and visibility logit."""
    sigmas = (true_boxes[:, 2:, None] / 6).clamp(0.6 * STRIDE, 1.5 * STRIDE)
    squared_distances = ((compute_cell_centers(response) - true_boxes[:, :2, None]) / sigmas) ** 2
    exponents = -0.5 * (squared_distances - squared_distances.amin(2, keepdim=True))
    gaussian_x, gaussian_y = exponents.clamp_min(-20).exp().unbind(1)
    heatmap = gaussian_y[:, :, None] * gaussian_x[:, None]
    labels = heatmap * presence[:, None, None]
    cross_entropy = functional.binary_cross_entropy_with_logits(
        response[:, 0], labels, reduction="none"
    )
    # Quality focal loss (Li et al. 2020).
    focal_loss = cross_entropy * (response[:, 0].sigmoid() - labels) ** 2

    cell_weights = heatmap * (heatmap > 0.15)
    cell_weights = cell_weights / cell_weights.sum((1, 2), keepdim=True)
    box_weights = cell_weights * presence[:, None, None] / presence.sum().clamp_min(1)
    predicted_boxes = response[:, 2:].permute(0, 2, 3, 1)
    visibility_labels = visibility[:, None, None].expand_as(heatmap).clamp(0, 1)
    visibility_loss = functional.binary_cross_entropy_with_logits(
        response[:, 1], visibility_labels, reduction="none"
    )
    giou = compute_iou_and_giou(predicted_boxes, true_boxes[:, None, None])[1]
    return {
        "centre": 1.5 * focal_loss.sum() / len(response),
        "box": 3 * (box_weights * (1 - giou)).sum(),
        "clear": 0.5 * (cell_weights * visibility_loss).sum() / len(response),
    }


def _compute_peak_loss(
    peak_logits: Tensor, iou: Tensor, is_positive: Tensor, is_negative: Tensor
) -> Tensor:
    """Return the logistic loss of the peaks' logits. All arguments are (M, PEAK_COUNT).

    The tracker decides by those logits, to which the dense loss gives little weight.
    """
    # Only the highest peak on the target is raised: raising the rest would cause duplicates.
    is_best_positive = is_positive & ((iou > 0.2).cumsum(1) == 1)
    peak_losses = (
        functional.softplus(-peak_logits) * is_best_positive
        + functional.softplus(peak_logits) * is_negative
    )
    return 0.3 * peak_losses.sum() / len(peak_logits)


def _compute_identity_loss(
    anchors: Tensor,  # (N, D): the first views
    embeddings: Tensor,  # (M, K, D)
    is_positive: Tensor,  # (M, K)
    is_negative: Tensor,  # (M, K)
    is_other_object: Tensor,  # (N, N)
) -> Tensor:
    """Return a loss that ranks each anchor's positives above false peaks and other objects."""
    embeddings, is_positive, is_negative = (
        tensor.unflatten(0, (len(anchors), -1)).flatten(1, 2)
        for tensor in (embeddings, is_positive, is_negative)
    )
    cosines = torch.einsum("ad,cfd->acf", anchors, embeddings)
    logits = INVERSE_TEMPERATURE * (cosines - DECISION_SIMILARITY)
    same_clip_logits = logits.diagonal().T
    negative_logits = torch.cat(
        [
            logits.masked_fill(~is_other_object[..., None], MASKED_LOGIT).flatten(1),
            same_clip_logits.masked_fill(~is_negative, MASKED_LOGIT),
        ],
        1,
    )
    ranking_loss = functional.softplus(
        negative_logits.logsumexp(1, keepdim=True) - same_clip_logits
    )
    # Ranking alone would not give the similarity a scale that a fixed threshold can use.
    logistic_loss = (
        functional.softplus(-same_clip_logits) * is_positive
        + functional.softplus(same_clip_logits) * is_negative
    )
    total_loss = (0.25 * ranking_loss * is_positive + 0.25 * logistic_loss).sum()
    return total_loss / is_positive.sum().clamp_min(1)


def _compute_redetection_loss(
    queries: Tensor,  # (N, D)
    redetection_map: Tensor,  # (M, D, S, S)
    true_boxes: Tensor,  # (M, 4)
    visibility: Tensor,  # (M,)
    is_other_object: Tensor,  # (N, N)
) -> Tensor:
    """Return a loss that ranks the cells at a query's object above the batch's other cells."""
    clip_count = len(queries)
    embeddings = functional.normalize(redetection_map, dim=1).flatten(2)
    logits = INVERSE_TEMPERATURE * torch.einsum("ad,vdc->avc", queries, embeddings)
    logits = logits.unflatten(1, (clip_count, -1))
    same_clip_logits = logits.diagonal().permute(2, 0, 1)
    cell_centers = compute_cell_centers(redetection_map, SCAN_STRIDE)
    distances = (cell_centers - true_boxes[:, :2, None]).abs()

    def select_cells_within(radius: Tensor | float) -> Tensor:
        is_near_x, is_near_y = (distances <= radius).unbind(1)
        return (is_near_y[:, :, None] & is_near_x[:, None]).view_as(same_clip_logits)

    is_in_box = select_cells_within(true_boxes[:, 2:, None] / 2 + STRIDE)
    is_on_object = is_in_box & (visibility > 0.05).view(clip_count, -1, 1)
    negative_logits = torch.logaddexp(
        logits.masked_fill(~is_other_object[..., None, None], MASKED_LOGIT).flatten(1).logsumexp(1),
        same_clip_logits.masked_fill(is_on_object, MASKED_LOGIT).flatten(1).logsumexp(1),
    )
    is_at_center = select_cells_within(1.25 * STRIDE)
    positive_logits = same_clip_logits.masked_fill(~is_at_center, MASKED_LOGIT).logsumexp(2)
    has_center_cell = positive_logits > MASKED_LOGIT + 10
    is_valid = (visibility > 0.5).view(clip_count, -1) & has_center_cell
    ranking_loss = functional.softplus(negative_logits[:, None] - positive_logits) * is_valid
    return 0.12 * ranking_loss.sum() / is_valid.sum().clamp_min(1)
