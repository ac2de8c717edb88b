// The baseline: the sample in TensorFlow.NET, with one `sess.run` a step.
// Arguments: the native library, the steps, and the six starting values of the two kernels.
// It does one step to warm up, and then prints the seconds that the steps took and their losses.
using System.Diagnostics;
using System.Runtime.InteropServices;
using Tensorflow;
using Tensorflow.NumPy;
using static Tensorflow.Binding;

NativeLibrary.SetDllImportResolver(
    typeof(Tensor).Assembly, (name, _, _) => name == "tensorflow" ? NativeLibrary.Load(args[0]) : IntPtr.Zero);
Train(int.Parse(args[1]), args[2..].Select(float.Parse).ToArray());

static void Train(int steps, float[] kernels)
{
    var inputs = np.array(new float[,] { { 0.1f }, { 0.2f }, { 0.8f }, { 0.9f } });
    var targets = np.array(new float[,] { { 1 }, { 1 }, { 0 }, { 0 } });

    tf.compat.v1.disable_eager_execution();
    var w1 = tf.Variable(tf.constant(kernels[..3], shape: new Shape(1, 3)));
    var b1 = tf.Variable(tf.constant(new float[3]));
    var w2 = tf.Variable(tf.constant(kernels[3..], shape: new Shape(3, 1)));
    var b2 = tf.Variable(tf.constant(new float[1]));
    var x = tf.placeholder(tf.float32, new Shape(-1, 1));
    var y = tf.placeholder(tf.float32, new Shape(-1, 1));
    var hidden = tf.nn.relu(tf.nn.bias_add(tf.matmul(x, w1.AsTensor()), b1));
    var z = tf.nn.bias_add(tf.matmul(hidden, w2.AsTensor()), b2);
    var loss = tf.reduce_mean(z - z * y + tf.log1p(tf.exp(-z)));
    var update = tf.train.AdamOptimizer(0.1f).minimize(loss);

    using var sess = tf.Session();
    sess.run(tf.global_variables_initializer());
    sess.run((update, loss), (x, inputs), (y, targets));
    var losses = new float[steps];
    var clock = Stopwatch.StartNew();
    for (int step = 0; step < steps; step++)
    {
        var (_, value) = sess.run((update, loss), (x, inputs), (y, targets));
        losses[step] = value;
    }
    Console.WriteLine($"{clock.Elapsed.TotalSeconds} {string.Join(' ', losses)}");
}
