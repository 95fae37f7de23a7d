laplace_layer(data
  SOURCES array.cpp bytes.cpp class_names.cpp columns.cpp encoding.cpp gzip.cpp idx.cpp layout.cpp merge.cpp names.cpp npy.cpp npz.cpp
          npz_sink.cpp numbers.cpp part_files.cpp part_mark.cpp planned_array.cpp read.cpp records.cpp safetensors.cpp
          safetensors_sink.cpp shard.cpp table.cpp table_sink.cpp tensors.cpp writer.cpp
  USES core
  LIBRARIES nlohmann_json::nlohmann_json xxhash::xxhash ZLIB::ZLIB zip::zip)
