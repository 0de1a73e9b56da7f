# pdrt capi build --out build/capi
# cmake -S examples/cpp -B build/cpp -DPADDLE_LIB=$PWD/build/capi && cmake --build build/cpp
# build/cpp/classify examples/digits 1 3 16 16
cmake_minimum_required(VERSION 3.14)
project(classify CXX)

set(PADDLE_LIB "" CACHE PATH "The --out folder of `pdrt capi build`")
if(NOT EXISTS "${PADDLE_LIB}/paddle/include/paddle_inference_api.h")
  message(FATAL_ERROR "Run `pdrt capi build --out DIR`, and pass -DPADDLE_LIB=DIR.")
endif()

add_executable(classify classify.cc)
target_compile_features(classify PRIVATE cxx_std_11)
target_include_directories(classify PRIVATE "${PADDLE_LIB}/paddle/include")
target_link_libraries(classify PRIVATE "${PADDLE_LIB}/paddle/lib/libpaddle_inference.so")
