# /// script
# [tool.bisectrix]
# title = "A wildcard with an epoch does not match"
# source_url = "https://github.com/pypa/packaging/issues/673"
# package = "packaging"
# range = ">=20.0,<=25.0"
# python = "3.11"
# ///
from packaging.specifiers import SpecifierSet

assert SpecifierSet("==2!1.0.*").contains("2!1.0.0"), "wildcard with an epoch does not match"
