"""Where bytes come from: folders, zip files and URLs, behind one interface."""
