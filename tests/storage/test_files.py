import psutil

from datafactory.storage.files import read_ahead


def test_reading_ahead_keeps_the_order_leaves_faults_to_the_reader_and_leaks_no_descriptor(tmp_path):
    paths = [str(tmp_path / str(number)) for number in range(100)]
    for path in paths[:50] + paths[51:]:
        with open(path, "w") as file:
            file.write(path)
    before, files = psutil.Process().num_fds(), read_ahead(paths)
    for path in paths[:50]:
        with open(next(files)) as file:
            assert file.read() == path
    assert next(files) == paths[50]
    files.close()
    assert psutil.Process().num_fds() <= before
