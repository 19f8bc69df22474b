#!/usr/bin/env python3
"""A browser whose user agrees at once: it follows the login page's redirects."""

import sys
import urllib.request

urllib.request.urlopen(sys.argv[1]).read()
