"""A program written against a release keeps working, so the public surface changes only on purpose."""

from pathlib import Path

from tests.public_surface import surface

PROMISED = Path(__file__).with_name("public_surface.txt").read_text().splitlines()


def test_every_promised_name_signature_flag_and_key_still_stands():
    assert sorted(set(PROMISED) - set(surface())) == [], "Only an added option or key may change these lines."


def test_nothing_becomes_public_by_accident():
    assert sorted(set(surface()) - set(PROMISED)) == [], "Make it private, or record it: see public_surface.py."
