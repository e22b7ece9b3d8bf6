"""A vendor's plugin: its device library and a manifest, in the wheel, in a tarball or installed by a site."""
