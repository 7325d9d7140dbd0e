"""Read the wanted files of a folder or an archive, as `entries`."""
