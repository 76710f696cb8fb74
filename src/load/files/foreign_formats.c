#include "load/files/foreign_formats.h"

#include "base/buf.h"
#include "load/files/suffix.h"

/* Neither copy needs the memory to hold its array. */
static const struct {
    const char *suffixes, *remedy;
} formats[] = {
    {"h5;hdf5;hdf;he5",
     "copy each array to a .npy file, and make that a field's `file`: "
     "a = h5py.File(PATH)[NAME]; "
     "a.read_direct(numpy.lib.format.open_memmap('x.npy', 'w+', a.dtype, a.shape))"},
    {"nc;nc4;zarr", "copy each array to a .npy file, and make that a field's `file`: "
                    "a = xarray.open_dataset(PATH, chunks='auto')[NAME].data; "
                    "a.store(numpy.lib.format.open_memmap('x.npy', 'w+', a.dtype, a.shape))"},
    {"parquet;arrow;feather",
     "give Python's Loader a folder of Parquet files, a pyarrow.Table or a "
     "datasets.Dataset; in C, give each column as a field's `arrow`"},
    {"csv;tsv;jsonl", "read the table, and give its columns as fields: from Python, "
                      "fields={'image': table['path'], 'label': table['label']}"},
    {"mdb;lmdb;tfrecord;tfrecords;rec;mds;beton",
     "write each sample to a file with the library that made it, and pack the folder with "
     "hpcstage pack"},
};

const char *foreign_formats_remedy(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (suffix_ends(name, formats[i].suffixes))
            return formats[i].remedy;
    return NULL;
}

int foreign_formats_hint(const char *name, struct error *err)
{
    const char *remedy = foreign_formats_remedy(name);
    return remedy ? error_hint(err, "%s", remedy) : err->code;
}
