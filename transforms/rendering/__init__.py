"""Views, and how they become pixels."""
