"""The names under which weights files store the graphs of a network's methods.

A stored name never changes, because older files must keep opening. To rename an exported method,
add it to this table: the exporter and the ONNX engine both read it. Any other method is stored
under its own name. The table applies to every network, a plugin's included, so a key must be
specific enough that no network exports it under its own name.
"""

STORED_METHOD_NAMES = {
    # longterm
    "describe_boxes": "describe",
    "search_candidates": "look",
    "scan_tiles": "scan",
    # siamese
    "embed_exemplars": "describe",
    "match_exemplars": "look",
    # online
    "embed_search_crops": "embed",
    "initialize_mlp": "begin",
    "update_mlp": "adapt",
    "score_gaussian_candidates": "search",
    "regress_boxes": "regress",
    "compute_regression_residuals": "misfits",
    "evaluate_policy": "act",
    "initialize_relation_target": "begin",
    "optimize_filter": "fit",
    "compute_filter_response": "respond",
    "score_relations": "relate",
    "refine_box_by_iou": "refine",
}
"""Python method name to stored name."""
