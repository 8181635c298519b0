"""Classify a tissue image from a few chosen glimpses."""

from wherenext.files.extras import require_extra

require_extra("histology", "PIL", "openslide", "huggingface_hub", "transformers", "tfrecord", "tifffile", "h5py")

from wherenext.histology.api import resume, train  # noqa: E402
from wherenext.histology.classifier import Classifier  # noqa: E402
from wherenext.histology.data.tissue import Glimpse  # noqa: E402
from wherenext.histology.diagnosis import Diagnosis  # noqa: E402
from wherenext.histology.glimpses.reading import Reading  # noqa: E402

__all__ = ["Classifier", "Diagnosis", "Glimpse", "Reading", "resume", "train"]
