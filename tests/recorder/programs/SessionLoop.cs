// Records `sess.run` loops with the core package of TensorFlow.NET alone.
using System;
using System.Linq;

internal static class SessionLoop
{
    private static void Main(string[] args)
    {
        Native.Use(args[0]);
        Train();
    }

    private static void Train()
    {
        NDArray xs = Native.Data("x"), ys = Native.Data("value");
        tf.compat.v1.disable_eager_execution();
        Train("adam", xs, ys, withGradients: true);
        Train("minimize", xs, ys, withGradients: false);
        Train("limited", xs, ys, withGradients: true, maxSteps: 3);
        SharedGradient();
    }

    private static void Train(string name, NDArray xs, NDArray ys, bool withGradients, int maxSteps = 200)
    {
        static Tensor Weights(string name, params int[] shape) => tf.Variable(tf.zeros(new Shape(shape)), name: name).AsTensor();

        Graph graph = tf.Graph().as_default();
        Tensor x = tf.placeholder(tf.float32, new Shape(-1, 4)), y = tf.placeholder(tf.float32, new Shape(-1, 1));
        Tensor hidden = tf.tanh(tf.matmul(x, Weights("hidden/kernel", 4, 5)) + Weights("hidden/bias", 5));
        Tensor output = tf.matmul(hidden, Weights("output/kernel", 5, 1)) + Weights("output/bias", 1);
        Tensor loss = tf.reduce_mean(tf.square(output - y));
        var optimizer = tf.train.AdamOptimizer(0.01f);
        var gradients = withGradients ? optimizer.compute_gradients(loss) : null;
        Operation train = withGradients ? optimizer.apply_gradients(gradients) : optimizer.minimize(loss);
        using var sess = tf.Session(graph);
        sess.run(tf.global_variables_initializer());

        using var recorder = new Recorder(name + ".run", maxSteps);
        var recorded = withGradients ? new SessionRecorder(recorder, sess, loss, gradients) : new SessionRecorder(recorder, sess, loss);
        recorded.LoadWeights("session.safetensors");
        var losses = Enumerable.Range(0, 30).Select(_ => recorded.Run(train, (x, xs), (y, ys))).ToArray();
        recorded.Finish();
        Console.WriteLine($"{name} {string.Join(" ", losses)}");
    }

    // The sum a + b hands one gradient tensor to both; the batch is fed as plain arrays of doubles.
    private static void SharedGradient()
    {
        Graph graph = tf.Graph().as_default();
        Tensor x = tf.placeholder(tf.float64, new Shape(2)), y = tf.placeholder(tf.float64, new Shape(2));
        var a = tf.Variable(new[] { 1.0, 2.0 }, name: "a");
        var b = tf.Variable(new[] { 3.0, 4.0 }, name: "b");
        Tensor loss = tf.reduce_sum((a.AsTensor() + b.AsTensor()) * x - y);
        var optimizer = tf.train.GradientDescentOptimizer(0.5f);
        var gradients = optimizer.compute_gradients(loss);
        Operation train = optimizer.apply_gradients(gradients);
        using var sess = tf.Session(graph);
        sess.run(tf.global_variables_initializer());

        using var recorder = new Recorder("shared.run");
        var recorded = new SessionRecorder(recorder, sess, loss, gradients);
        recorded.Run(train, (x, new[] { 2.0, 4.0 }), (y, new[] { 0.0, 1.0 }));
        recorded.Finish();
    }
}
