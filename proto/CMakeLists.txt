set(out ${CMAKE_CURRENT_BINARY_DIR})
set(model recovery startup samples fabric model assets checkup gateway optimization experiments console)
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
  list(APPEND headers ${stem}.pb.h)
endforeach()

# The generated headers. Their sources share the precompiled header, which needs fmt's flags.
add_custom_target(generate_protos DEPENDS ${headers})
add_library(sparkd_generated INTERFACE)
add_dependencies(sparkd_generated generate_protos)
target_include_directories(sparkd_generated SYSTEM INTERFACE ${out})
target_link_libraries(sparkd_generated INTERFACE protobuf::libprotobuf fmt::fmt)

add_library(sparkd_model STATIC ${model_sources})
target_link_libraries(sparkd_model PUBLIC sparkd_generated)

add_library(sparkd_api STATIC ${out}/sparkd/v1/client.pb.cc ${out}/sparkd/v1/client.grpc.pb.cc
                              ${out}/sparkd/v1/agent.pb.cc ${out}/sparkd/v1/agent.grpc.pb.cc)
target_link_libraries(sparkd_api PUBLIC sparkd_model PkgConfig::grpc)
