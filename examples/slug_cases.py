"""The unit tests that tested_code.py runs on each draft, which it saves as slug.py."""

import unittest

from slug import slugify


class Slugify(unittest.TestCase):
    def test_joins_words_with_hyphens(self):
        self.assertEqual(slugify("Hello World"), "hello-world")

    def test_drops_punctuation(self):
        self.assertEqual(slugify("  Tea, anyone?! "), "tea-anyone")
