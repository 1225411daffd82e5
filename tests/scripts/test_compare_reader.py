from scripts.compare_reader import differences


def test_well_formed_tables_are_read_as_pandas_reads_them(tmp_path):
    assert list(differences(300, 1, tmp_path)) == []
