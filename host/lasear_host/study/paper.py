"""What Seppi and Cattin measured on pig tissue (arXiv 2406.14570), in percent."""

CLASSES = ("hard_bone", "soft_bone", "fat", "skin", "muscle")

# Table II, by (model, waves, band): each class's mean over the five folds, then the mean of those.
TABLE_II: dict[tuple[str, int, str | None], tuple[float, ...]] = {
    ("ann", 1, None): (5.7, 46.7, 72.0, 7.0, 2.2, 26.7),
    ("ann", 5, None): (17.9, 33.0, 30.0, 26.9, 37.9, 29.1),
    ("ann", 10, None): (16.1, 29.1, 35.6, 40.8, 30.6, 30.4),
    ("fcnn-pca", 1, None): (55.8, 47.9, 55.2, 41.3, 67.3, 53.5),
    ("fcnn-pca", 5, None): (61.8, 51.0, 60.1, 45.2, 58.6, 55.3),
    ("fcnn-pca", 10, None): (66.2, 59.8, 62.7, 45.1, 56.2, 58.0),
    ("fcnn-fft", 1, None): (58.6, 52.0, 61.1, 43.6, 65.4, 56.1),
    ("fcnn-fft", 5, None): (67.4, 62.0, 69.7, 52.5, 59.2, 62.2),
    ("fcnn-fft", 10, None): (65.7, 59.2, 65.4, 49.0, 63.3, 60.5),
    ("cnn-time", 1, None): (64.1, 61.4, 63.7, 50.5, 67.7, 61.5),
    ("cnn-time", 5, None): (68.1, 72.7, 71.3, 48.0, 77.0, 67.4),
    ("cnn-time", 10, None): (70.0, 77.7, 72.1, 59.7, 74.6, 70.8),
    ("cnn-fcnn", 1, None): (67.6, 63.5, 68.4, 59.1, 69.2, 65.6),
    ("cnn-fcnn", 5, None): (72.1, 73.5, 75.8, 63.7, 73.2, 71.7),
    ("cnn-fcnn", 10, None): (79.3, 82.5, 77.8, 66.9, 71.0, 75.5),
    ("cnn-fft", 5, None): (55.1, 52.0, 62.9, 48.8, 61.6, 56.1),
    ("fcnn-fft", 5, "low"): (65.4, 58.2, 68.5, 49.4, 65.0, 61.3),
    ("fcnn-fft", 5, "mid"): (31.5, 25.4, 28.9, 25.7, 54.5, 33.2),
    ("fcnn-fft", 5, "high"): (26.5, 29.1, 26.7, 32.6, 65.8, 36.1),
}
DOUBTFUL_ROW = ("fcnn-fft", 10, None)  # three of its five folds repeat those of one wave

# Table III: windows of cnn-fcnn with 10 waves, the truth in rows.
TABLE_III = (
    (3609, 263, 53, 465, 160),
    (376, 3753, 124, 161, 136),
    (142, 87, 3538, 310, 473),
    (818, 176, 225, 3042, 289),
    (124, 134, 643, 419, 3230),
)
