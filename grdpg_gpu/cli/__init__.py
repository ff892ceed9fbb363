"""The ``grdpg`` command."""
