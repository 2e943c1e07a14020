// Runs an ONNX file in the system's OpenCV, which is older than any wheel of ours. Prints that OpenCV's version.
#include <fstream>
#include <iostream>
#include <opencv2/dnn.hpp>

int main(int count, char** arguments) try {
  if (count != 6) throw std::runtime_error("usage: opencv_forward MODEL HEIGHT WIDTH INPUT_FLOATS OUTPUT_FLOATS");
  const auto bytes = [](const cv::Mat& tensor) { return static_cast<std::streamsize>(tensor.total() * sizeof(float)); };
  cv::Mat input(std::vector{1, 3, std::stoi(arguments[2]), std::stoi(arguments[3])}, CV_32F);
  if (!std::ifstream(arguments[4], std::ios::binary).read(input.ptr<char>(), bytes(input)))
    throw std::runtime_error("the input is too short");
  cv::dnn::Net net = cv::dnn::readNetFromONNX(arguments[1]);
  net.setInput(input);
  const cv::Mat output = net.forward();
  std::ofstream(arguments[5], std::ios::binary).write(output.ptr<char>(), bytes(output));
  std::cout << cv::getVersionString() << "\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
