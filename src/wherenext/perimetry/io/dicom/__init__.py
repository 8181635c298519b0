"""DICOM's Ophthalmic Visual Field Static Perimetry Measurements (OPV; PS3.3, A.65)."""

OPV = "1.2.840.10008.5.1.4.1.1.80.1"
COLOURS = {"371251000": "white", "371240000": "red", "371246006": "green", "405738005": "blue", "371244009": "yellow"}
"""By their SNOMED codes (PS3.16, CID 4255)."""
MAKER, PRIVATE_GROUP = "wherenext", 0x0025
"""Our private block has one element, which holds a test's annotations as JSON."""
