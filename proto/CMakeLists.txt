set(out ${CMAKE_CURRENT_BINARY_DIR})
set(model recovery samples fabric model assets checkup gateway experiments)
list(TRANSFORM model REPLACE ".+" "${out}/sparkd/v1/\\0.pb.cc" OUTPUT_VARIABLE model_sources)
file(GLOB protos sparkd/v1/*.proto)

foreach(name ${model} client agent)
  set(stem ${out}/sparkd/v1/${name})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h
    COMMAND protobuf::protoc --cpp_out=${out} --grpc_out=${out} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}
            sparkd/v1/${name}.proto
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    DEPENDS ${protos})
endforeach()

add_library(sparkd_model STATIC ${model_sources})
target_include_directories(sparkd_model SYSTEM PUBLIC ${out})
target_link_libraries(sparkd_model PUBLIC protobuf::libprotobuf)

add_library(sparkd_api STATIC ${out}/sparkd/v1/client.pb.cc ${out}/sparkd/v1/client.grpc.pb.cc
                              ${out}/sparkd/v1/agent.pb.cc ${out}/sparkd/v1/agent.grpc.pb.cc)
target_link_libraries(sparkd_api PUBLIC sparkd_model PkgConfig::grpc)
