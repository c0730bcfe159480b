"""Find and download a dataset's inputs. Import the module you need: some load heavy libraries."""
